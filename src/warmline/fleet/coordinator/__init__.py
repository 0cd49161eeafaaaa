"""The fleet's coordinator: plans the tasks, admits requests, and stores every result.

KV cache effect: it holds tasks back until their shared prefix is written, and keeps that prefix
alive while some are queued.
"""
