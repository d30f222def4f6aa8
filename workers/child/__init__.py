"""The confined child process, in which all untrusted code runs."""
