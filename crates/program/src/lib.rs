//! Typed call programs: generate, mutate, shrink, print and parse.
