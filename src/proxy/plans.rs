//! One worker's hold on the plans that its requests use.
//!
//! A plan's own reference count shares its memory with what every worker reads. So a worker takes
//! one reference, and its requests count theirs beside it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::table::{Plan, Rule};

pub(super) type HeldPlan = Rc<Arc<Plan>>;

/// By the address of the plan, which its entry keeps alive.
#[derive(Default)]
pub(super) struct Plans(RefCell<FxHashMap<*const Plan, HeldPlan>>);

impl Plans {
    /// The rule's plan as it is now.
    pub(super) fn of(&self, rule: &Rule) -> HeldPlan {
        let (plan, mut held) = (rule.plan.load(), self.0.borrow_mut());
        held.entry(Arc::as_ptr(&plan)).or_insert_with(|| Rc::new(Arc::clone(&plan))).clone()
    }

    /// Leaves each plan to the requests that still use it.
    pub(super) fn sweep(&self) {
        self.0.borrow_mut().clear();
    }
}
