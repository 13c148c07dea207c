//! Rollouts of a route in the file, as one process runs them.

/// Makes one test of several stories. A rollout moves once a second, so a story mostly waits, and
/// a small machine would spend minutes on them two at a time. A failure names its story.
macro_rules! side_by_side {
    ($test:ident, [$($story:ident),+ $(,)?]) => {
        #[test]
        fn $test() {
            std::thread::scope(|scope| {
                $(
                    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                    std::thread::Builder::new()
                        .name(stringify!($story).to_owned())
                        .spawn_scoped(scope, || runtime.unwrap().block_on($story()))
                        .unwrap();
                )+
            });
        }
    };
}

mod bake;
mod checks;
mod credentials;
mod defaults;
mod going_back;
mod joint;
mod judging;
mod notify;
mod open_tabs;
mod orders;
mod outages;
mod reach;
mod releases;
mod removal;
mod rescue;
mod rig;
mod sessions;
mod shared_directory;
mod slow_routes;
mod state;
mod verdicts;
mod waiting;
mod webhooks;
