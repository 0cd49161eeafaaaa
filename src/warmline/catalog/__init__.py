"""One catalog of tools, skills, agents and policies, loaded into the conversation on demand.

KV cache effect: none on the head, which never mentions the catalog's contents. Names, schemas and
texts are appended as notes and tool results, and what is still visible is not admitted again.
"""
