//! What a route can do to its requests and answers besides splitting them.

mod affinity;
mod caching;
mod compression;
mod error_pages;
mod explain;
mod guards;
mod headers;
mod mirror;
mod redirects;
mod regex_paths;
mod rewrites;
mod shared_cache;
