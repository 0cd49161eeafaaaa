"""One module a subcommand. Each imports its heavy parts when it runs, so `--help` stays quick.

KV cache effect: none.
"""
