"""What any layer needs of the event loop and the operating system: tasks, waits and durable files."""
