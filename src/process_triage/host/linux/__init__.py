"""Linux: /proc, netlink and pidfds."""
