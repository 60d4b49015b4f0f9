"""The CPU back end: plans become tables of kernel calls, which one compiled loop replays with the GIL released."""
