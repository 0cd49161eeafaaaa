(function_item name: (identifier) @definition)
(function_signature_item name: (identifier) @definition)
(struct_item name: (_) @definition)
(enum_item name: (_) @definition)
(union_item name: (_) @definition)
(trait_item name: (_) @definition)
(type_item name: (_) @definition)
(macro_definition name: (_) @definition)
(call_expression function:
  [(identifier) @reference (field_expression field: (field_identifier) @reference)])
(scoped_identifier name: (identifier) @reference)
(scoped_identifier path: (identifier) @reference)
(macro_invocation macro: (identifier) @reference)
(type_identifier) @reference
