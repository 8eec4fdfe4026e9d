"""The host on any system that psutil supports, such as macOS. It sees far less than the one for Linux."""
