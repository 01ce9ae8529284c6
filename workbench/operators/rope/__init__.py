"""The rotary position embedding on f16 data, and the study of how exact its angle must be."""
