//! What `benches/` measures, from outside the crate. Nothing here is a stable interface.

use std::sync::Arc;

pub use crate::split::{Assigner, Cohort, Key};

use crate::config::Document;
use crate::control::Control;
use crate::model;
use crate::table::Live;

/// The routes of a configuration file.
pub struct Routes(Vec<model::Route>);

impl Routes {
    pub fn parse(text: String) -> Result<Self, String> {
        let document = Document::parse("bench.toml", text).map_err(|error| error.to_string())?;
        Ok(Self(document.routes))
    }
}

/// A live table and its writer.
pub struct Router {
    control: Control,
    live: Arc<Live>,
}

impl Router {
    pub fn build(routes: &Routes) -> Self {
        let live = Arc::<Live>::default();
        let mut router = Self { control: Control::new(live.clone()), live };
        router.apply(routes);
        router
    }

    /// Adds or replaces these routes.
    pub fn apply(&mut self, routes: &Routes) {
        routes.0.iter().for_each(|route| self.control.set_route(route));
        self.control.publish();
    }

    pub fn matches(&self, host: &str, path: &str) -> bool {
        self.live.table.load().find(host, path).is_ok()
    }
}
