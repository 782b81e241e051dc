"""Each module yields the timing jobs of one feature from ``jobs()``."""
