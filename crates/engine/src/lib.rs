//! Signal, triage, minimising and corpus scheduling.
