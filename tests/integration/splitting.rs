//! Weights become shares of traffic.

use crate::support::*;

const BY_USER: &str = "sticky = 'header:x-user'";

fn user(index: usize) -> Call {
    get("/").header("x-user", &format!("user-{index}"))
}

#[tokio::test]
async fn requests_without_a_key_are_drawn_by_weight() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.split(80, 20, "sticky = 'none'")).await;
    assert_share(&proxy.client().await.sample(2000, |_| get("/")).await, "v2", 0.2);
}

#[tokio::test]
async fn any_number_of_variants_get_their_shares_and_weight_zero_gets_nothing() {
    let shares = [("a", 0.5), ("b", 0.295), ("c", 0.155), ("d", 0.05), ("e", 0.0)];
    let (mut backends, mut config) = (Vec::new(), String::new());
    for (name, _) in shares {
        backends.push(Backend::echo(name).await);
        config += &backends.last().unwrap().toml();
    }
    config += "[routes.shop]\nsplit = { a = '50%', b = '29.5%', c = '15.5%', d = '5%', e = 0 }\n";
    let proxy = Proxy::start(&(config + BY_USER)).await;
    let answers = proxy.client().await.sample(2000, user).await;
    for (name, share) in shares {
        assert_share(&answers, name, share);
    }
}

#[tokio::test]
async fn a_hundredth_of_a_percent_is_not_rounded_away() {
    // The first few of these users that the frozen assignment gives to v2.
    const CHOSEN: [usize; 3] = [7786, 10026, 20936];
    let backends = Pair::start().await;
    let route = "[routes.shop]\nsplit = { v1 = 99.99, v2 = 0.01 }\n";
    let proxy = Proxy::start(&(backends.toml() + route + BY_USER)).await;
    let mut client = proxy.client().await;
    assert_eq!(client.sample(3, |index| user(CHOSEN[index])).await, ["v2"; 3]);
    assert_eq!(count(&client.sample(500, user).await, "v2"), 0);
}

#[tokio::test]
async fn the_number_of_pods_does_not_bend_a_share() {
    let mut pods = Vec::new();
    for _ in 0..9 {
        pods.push(Backend::echo("many").await);
    }
    let one = Backend::echo("one").await;
    let config = Backend::group("many", &pods.iter().collect::<Vec<_>>())
        + &one.toml()
        + "[routes.shop]\nsplit = { many = 1, one = 1 }\nsticky = 'none'";
    let proxy = Proxy::start(&config).await;
    assert_share(&proxy.client().await.sample(1000, |_| get("/")).await, "one", 0.5);
}

#[tokio::test]
async fn the_backend_is_told_its_variant_and_not_what_the_client_claims() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.split(1, 1, BY_USER)).await;
    let mut client = proxy.client().await;
    for index in 0..20 {
        let call = user(index).header("x-splitway-variant", "a").header("x-splitway-variant", "b");
        let answer = client.send(call).await;
        assert_eq!(answer.echoed("x-splitway-variant"), Some(answer.backend()));
    }
}

#[tokio::test]
async fn raising_a_weight_ejects_nobody_and_restoring_it_restores_everyone() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.split(90, 10, BY_USER)).await;
    let mut client = proxy.client().await;
    let before = client.sample(400, user).await;

    proxy.edit(&backends.split(50, 50, BY_USER)).await;
    let after = client.sample(400, user).await;
    assert_share(&after, "v2", 0.5);
    assert!(before.iter().zip(&after).all(|(before, after)| before == "v1" || after == "v2"));

    proxy.edit(&backends.split(90, 10, BY_USER)).await;
    assert_eq!(client.sample(400, user).await, before);
}

#[tokio::test]
async fn replicas_and_routes_agree_on_a_user_unless_the_salt_differs() {
    let backends = Pair::start().await;
    let first = Proxy::start(&backends.split(1, 1, BY_USER)).await;
    let reordered = backends.toml() + "[routes.api]\nsplit = { v2 = 50, v1 = 50 }\n" + BY_USER;
    let second = Proxy::start(&reordered).await;
    let unsalted = first.client().await.sample(400, user).await;
    assert_eq!(second.client().await.sample(400, user).await, unsalted);

    second.edit(&(reordered + "\nsalt = 'spring'")).await;
    let salted = second.client().await.sample(400, user).await;
    let both: Vec<_> =
        unsalted.iter().zip(&salted).map(|(old, new)| format!("{old} {new}")).collect();
    for independent in ["v1 v1", "v1 v2", "v2 v1", "v2 v2"] {
        assert_share(&both, independent, 0.25);
    }
}
