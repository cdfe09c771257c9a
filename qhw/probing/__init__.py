"""A few QPU seconds that measure a device with a spec's own circuit."""
