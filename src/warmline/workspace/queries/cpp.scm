; Added to the C query.
(class_specifier name: (type_identifier) @definition body: (_))
(alias_declaration name: (_) @definition)
(function_declarator declarator: (field_identifier) @definition)
(function_declarator declarator: (qualified_identifier name: (identifier) @definition))
(call_expression function: (qualified_identifier name: (identifier) @reference))
(template_function name: (identifier) @reference)
(namespace_identifier) @reference
