(class_declaration name: (_) @definition)
(interface_declaration name: (_) @definition)
(enum_declaration name: (_) @definition)
(record_declaration name: (_) @definition)
(annotation_type_declaration name: (_) @definition)
(method_declaration name: (_) @definition)
(method_invocation name: (identifier) @reference)
(method_invocation object: (identifier) @reference)
(type_identifier) @reference
