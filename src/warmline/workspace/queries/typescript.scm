; Added to the JavaScript query.
(abstract_class_declaration name: (_) @definition)
(interface_declaration name: (_) @definition)
(type_alias_declaration name: (_) @definition)
(enum_declaration name: (_) @definition)
(function_signature name: (_) @definition)
(type_identifier) @reference
