"""From a file's multipliers to the kernel's dual numbers, in plain floats. It is not trusted: a
mistake here can loosen a bound or have a true proof refused, but cannot prove a false one."""
