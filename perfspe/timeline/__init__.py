"""Time: the clock, the queues of trace buffers, and which thread and mapping held when."""
