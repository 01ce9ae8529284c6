"""What a kernel, a trial and a verdict are. Nothing here starts a process or touches a device."""
