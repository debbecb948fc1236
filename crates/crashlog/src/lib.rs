//! Finds and titles the reports in a kernel's console output.
