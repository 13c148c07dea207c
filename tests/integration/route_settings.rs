//! What a route can do to its requests and answers besides splitting them.

mod caching;
mod headers;
mod mirror;
mod redirects;
mod rewrites;
mod shared_cache;
