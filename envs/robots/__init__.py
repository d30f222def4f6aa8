"""Robot files: finding what they refer to, and drafting a description from one."""
