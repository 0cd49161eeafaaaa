(function_declaration name: (_) @definition)
(method_declaration name: (_) @definition)
(type_spec name: (_) @definition)
(type_alias name: (_) @definition)
(call_expression function:
  [(identifier) @reference (selector_expression field: (field_identifier) @reference)])
(type_identifier) @reference
