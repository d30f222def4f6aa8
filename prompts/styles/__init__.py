"""The design styles: how to prompt, how to read the reply, and what feedback to send."""
