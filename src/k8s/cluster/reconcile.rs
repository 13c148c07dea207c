//! Translates what is stale, and tells `control`.

use super::Cluster;
use super::backends::Sources;
use crate::control::Control;
use crate::model::{Kind, ObjectRef};

impl Cluster {
    /// Makes every change so far live.
    pub(crate) fn reconcile(&mut self, control: &mut Control) {
        if self.scope.workloads {
            control.allow_workloads();
        }
        self.rollouts.changed().for_each(|object| self.workloads.state_changed(object));
        self.rollouts.reconcile(control, &mut self.problems);
        // Endpoints first: at a promotion, selectors and weights change almost together.
        self.reconcile_endpoints(control);
        let exists = |route: &ObjectRef| match route.kind {
            Kind::Ingress => self.ingresses.get(&route.key).is_some_and(|it| it.ingress.is_some()),
            _ => self.gateways.version_of(route).is_some(),
        };
        if self.weights.reconcile(exists, &mut self.problems) {
            let fallen_back = self.all_translated().filter(|(_, it)| it.has_fallen_back);
            self.stale.extend(Vec::from_iter(fallen_back.map(|(id, _)| id)));
        }
        for key in self.weights.declare_experiments(control) {
            self.stale.extend(self.readers.get(&key).iter().cloned());
        }
        self.restore_path_options();
        self.follow_regex_hosts();
        self.claims.reconcile(&mut self.stale);
        // Backends are released last, so one that a route drops and another takes up keeps its connections.
        let mut released = self.reconcile_gateways(control);
        let (canaries, others) = self.take_stale();
        for key in canaries.iter().chain(&others) {
            released.extend(self.reconcile_ingress(key, control));
        }
        self.publish_nginx(control);
        if let Some(certificates) = self.certificates.take_changed(self.scope.share_hosts) {
            control.set_cluster_certificates(certificates, self.certificates.expected_hosts());
        }
        self.publish_validities(control);
        // A route may have begun to use a workload's Service. After the release below, one may have
        // stopped.
        self.reconcile_endpoints(control);
        control.publish();
        self.backends.finish(&self.workloads, control);
        released.into_iter().for_each(|held| self.backends.release(held, control));
        if self.reconcile_endpoints(control) {
            control.publish();
            self.backends.finish(&self.workloads, control);
        }

        self.stored.shrink_to_fit();
        self.problems.publish(control);
        control.set_problem("service backends", self.backends.faults_of_file());
        control.set_problem("--default-certificate", self.certificates.fault_of_default());
    }

    /// True if some workload was declared anew.
    fn reconcile_endpoints(&mut self, control: &mut Control) -> bool {
        let Self { workloads, backends, rollouts, problems, credentials, .. } = self;
        let has_declared = workloads.reconcile(backends, rollouts, problems, control);
        backends.reconcile(Sources { workloads, credentials }, control);
        has_declared
    }
}
