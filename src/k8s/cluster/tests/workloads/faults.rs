//! Annotations that are broken, in conflict or of no effect.

use super::*;

#[test]
fn a_broken_annotation_keeps_its_last_good_value_across_a_restart() {
    let with = |name: &str, text: &str| Event::Deployment("a", 1, json!({ name: text }));
    let keeps = |replica: &Replica| {
        replica.cluster.workload(&NAME.parse().unwrap()).unwrap().settings.unwrap().keep_oldest_pods
    };
    for broken in
        [with(ROLLOUT, "{steps"), with(ROLLOUT, "{to: b}"), with("splitway.io/rolout", "")]
    {
        let mut leader = Replica::after(&running(json!({ ROLLOUT: "{keep_oldest_pods: true}" })));
        assert!(keeps(leader.apply([broken.change()])));
        assert!(leader.faults().starts_with("deployment/red/a InvalidSetting"));
        let (key, last_good) = leader.cluster.last_good().next().unwrap();
        let stored = Change::Stored(key, Some(last_good.clone()));
        assert!(keeps(Replica::of(true).apply([broken.change(), stored])));
    }
    let fresh = Replica::after(&[with(ROLLOUT, "{steps")]);
    assert!(!keeps(&fresh) && fresh.faults().contains("the defaults apply"));
    let misplaced = Replica::after(&[with(ROLLOUT, "{max_unavailable: 2}")]);
    assert!(misplaced.faults().contains("is for a StatefulSet"));
}

#[test]
fn the_older_of_two_workloads_divides_their_service() {
    let mut replica = Replica::after(&released(Stage::Observing));
    replica.hear(&[Event::Deployment("younger", 7, json!({ ROLLOUT: "" }))]);
    assert_eq!((replica.stable(), replica.canary()), (vec![1], vec![2]));
    assert_eq!(replica.faults().matches(" Conflict: ").count(), 2, "{}", replica.faults());
    assert_eq!(replica.hear(&[Event::Deployment("younger", 7, json!({}))]).faults(), "");
}

#[test]
fn without_the_flag_the_annotation_only_warns() {
    let mut replica = Replica::of(false);
    replica.hear(&released(Stage::Observing));
    replica.hear(&[Event::Deployment("a", 2, json!({ ROLLOUT: "", PHASE: "progressing" }))]);
    assert_eq!(replica.stable(), [1, 2]);
    let faults = replica.faults();
    assert!(
        faults.contains("WorkloadsOff") && faults.contains("rollout restart deployment a"),
        "{faults}"
    );
}
