//! The cost of matching, assignment and table changes, without sockets.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use splitway::bench::{Assigner, Router, Routes};

const SIZES: [usize; 2] = [10, 10_000];

/// The host and path of route `n`.
type Shape = fn(usize) -> (String, String);

const BY_HOST: Shape = |n| (format!("site-{n}.example.com"), "/api".to_owned());
const BY_PATH: Shape = |n| ("example.com".to_owned(), format!("/api/service-{n}"));

fn routes(count: usize, shape: Shape, canary: u32) -> Routes {
    let mut text =
        "backends.a.endpoints = '127.0.0.1:1'\nbackends.b.endpoints = '127.0.0.1:2'\n".to_owned();
    for n in 0..count {
        let (host, path) = shape(n);
        text += &format!(
            "routes.r{n} = {{ host = '{host}', path = '{path}', split = 'a=90, b={canary}' }}\n"
        );
    }
    Routes::parse(text).expect("the file is valid")
}

fn matching(c: &mut Criterion) {
    for (name, shape) in [("match by host", BY_HOST), ("match by path", BY_PATH)] {
        for count in SIZES {
            let router = Router::build(&routes(count, shape, 10));
            // A stride visits every route, so that the cache does not flatter the large table.
            let requests = (0..count).map(|n| shape(n * 7919 % count));
            let requests: Vec<_> =
                requests.map(|(host, path)| (host, path + "/users/42")).collect();
            let mut requests = requests.iter().cycle();
            c.bench_function(&format!("{name}/{count}"), |b| {
                b.iter(|| {
                    assert!(requests.next().is_some_and(|(host, path)| router.matches(host, path)))
                });
            });
        }
    }
}

fn assignment(c: &mut Criterion) {
    for count in [2, 10] {
        let names: Vec<_> = (0..count).map(|n| format!("shop-v{n}")).collect();
        let assigner = Assigner::new("", names.iter().map(|name| (name.as_str(), 1.0)));
        let mut user = 0u64;
        c.bench_with_input(BenchmarkId::new("assign", count), &assigner, |b, assigner| {
            b.iter(|| {
                user += 1;
                assigner.assign(assigner.key(black_box([user.to_ne_bytes(); 4].as_flattened())))
            });
        });
    }
}

fn changes(c: &mut Criterion) {
    for count in SIZES {
        let all = routes(count, BY_HOST, 10);
        c.bench_function(&format!("build table/{count}"), |b| {
            b.iter_with_large_drop(|| Router::build(&all))
        });

        let mut router = Router::build(&all);
        let edits = [routes(1, BY_HOST, 25), routes(1, BY_HOST, 10)];
        c.bench_function(&format!("change a weight/{count}"), |b| {
            let mut edits = edits.iter().cycle();
            b.iter(|| edits.next().map(|edit| router.apply(edit)));
        });
    }
}

criterion_group!(benches, matching, assignment, changes);
criterion_main!(benches);
