//! Run a program in namespaces, under Landlock and seccomp.
