"""One model of how providers cache and bill, for the agent and the profiler. No I/O and no clock.

KV cache effect: decides where markers go and what a break or a wait costs. It never changes the
content of a request.
"""
