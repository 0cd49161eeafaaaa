(class_declaration name: (_) @definition)
(function_declaration name: (_) @definition)
(generator_function_declaration name: (_) @definition)
(method_definition name: (property_identifier) @definition)
(variable_declarator name: (identifier) @definition
  value: [(arrow_function) (function_expression) (class)])
(export_statement (lexical_declaration (variable_declarator name: (identifier) @definition)))
(assignment_expression left: (member_expression property: (property_identifier) @definition)
  right: [(arrow_function) (function_expression)])
(call_expression function:
  [(identifier) @reference (member_expression property: (property_identifier) @reference)])
(new_expression constructor: (identifier) @reference)
(import_specifier name: (identifier) @reference)
(import_clause (identifier) @reference)
