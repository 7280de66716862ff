//! The kernel families: `.cl` files beside the Rust that sizes them.
