//! Who gets which arm, and what the backend is told.

use std::iter::zip;

use super::*;

async fn sample(proxy: &Proxy, host: &str, path: &str) -> Vec<String> {
    proxy.client().await.sample(600, |user| by(user, get(path).host(host))).await
}

async fn told(proxy: &Proxy, header: &str) -> Vec<String> {
    let (mut client, mut all) = (proxy.client().await, Vec::new());
    for user in 0..600 {
        all.push(client.send(by(user, get("/"))).await.echoed(header).unwrap().to_owned());
    }
    all
}

#[tokio::test]
async fn a_visitor_has_one_arm_on_every_route_and_host_whatever_their_backends_are_named() {
    let (web, old, new) =
        (backends().await, Backend::echo("old").await, Backend::echo("new").await);
    let api = "[routes.api]\nhost = 'api.other.test'\nbackend = 'old'\n\
               experiment = { name = 'checkout', backends = { new = 'new' } }\n";
    let proxy = Proxy::start(&(file(&web, BY_USER) + api + &old.toml() + &new.toml())).await;
    let (pages, calls) =
        (sample(&proxy, "shop.test", "/").await, sample(&proxy, "api.other.test", "/").await);
    assert_share(&pages, "v2", 0.5);
    assert!(zip(&pages, &calls).all(|(page, call)| (page == "v2") == (call == "new")));
}

#[tokio::test]
async fn two_experiments_with_the_same_arms_are_independent_and_may_share_a_backend() {
    let backend = Backend::echo("app").await;
    let experiment =
        |name| format!("[experiments.{name}]\nsplit = {{ control = 1, b = 1 }}\n{BY_USER}\n");
    let route =
        "[routes.shop]\nbackend = 'app'\nexperiment = [{ name = 'one' }, { name = 'two' }]\n";
    let proxy =
        Proxy::start(&(backend.toml() + &experiment("one") + &experiment("two") + route)).await;
    let arms = told(&proxy, "x-splitway-arms").await;
    for both in
        ["one=control, two=control", "one=control, two=b", "one=b, two=control", "one=b, two=b"]
    {
        assert_share(&arms, both, 0.25);
    }
    let variants = told(&proxy, "x-splitway-variant").await;
    assert!(zip(arms, variants).all(|(arms, it)| arms.starts_with(&format!("one={it},"))));
}

#[tokio::test]
async fn a_fix_is_rolled_out_to_one_arm_and_committed_without_moving_anybody() {
    let (backends, fix) = (backends().await, Backend::echo("fix").await);
    let before = fix.toml() + &file(&backends, BY_USER);
    let proxy = Proxy::start(&before).await;
    let (arms, served) = (told(&proxy, "x-splitway-variant").await, sample(&proxy, "a", "/").await);

    let rollout =
        "rollout = { from = 'new', to = 'fix', steps = [{ weight = 50, approve = true }] }\n";
    proxy.edit(&(before.clone() + rollout)).await;
    until("the canary to get traffic", async || count(&sample(&proxy, "a", "/").await, "fix") > 0)
        .await;
    let during = sample(&proxy, "a", "/").await;
    assert_share(&during, "fix", 0.25);
    assert!(zip(&served, &during).all(|(before, now)| (before == "v1") == (now == "v1")));
    assert_eq!(told(&proxy, "x-splitway-variant").await, arms);

    let config = proxy.dir.path(Proxy::FILE);
    let promote = run(splitway(&["rollout", "promote", "shop", "--config"]).arg(&config)).await;
    promote.success();
    let status = async || {
        run(splitway(&["rollout", "status", "--admin"]).arg(proxy.address("admin").to_string()))
            .await
    };
    until("the advice", async || status().await.stdout.contains("To commit")).await;
    let advice = status().await.stdout;
    assert!(advice.contains("fix") && !advice.contains("split ="), "{advice}");

    proxy.edit(&before.replace("new = 'v2'", "new = 'fix'")).await;
    let after = sample(&proxy, "a", "/").await;
    assert_eq!(after, Vec::from_iter(served.iter().map(|it| it.replace("v2", "fix"))));
    assert_eq!(told(&proxy, "x-splitway-variant").await, arms);
    let visitors = ["control", "new"].map(|arm| [count(&arms, arm) as u64, 0]);
    counted(&proxy, visitors).await;
}

#[tokio::test]
async fn raising_an_arms_weight_moves_visitors_only_into_it() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, BY_USER).replace("new = 50", "new = 10")).await;
    let before = sample(&proxy, "a", "/").await;
    proxy.edit(&file(&backends, BY_USER)).await;
    assert!(
        zip(before, sample(&proxy, "a", "/").await)
            .all(|(before, now)| before == "v1" || now == "v2")
    );
}

#[tokio::test]
async fn a_client_cannot_name_its_own_arm_or_visitor() {
    let backends = backends().await;
    let other = "[routes.other]\nhost = 'other.test'\nbackend = 'v1'\n";
    let proxy = Proxy::start(&(file(&backends, BY_USER) + other)).await;
    let forged = |call: Call| {
        let call =
            call.header("x-splitway-arms", "checkout=mine").header("X-Splitway-Visitor", "admin");
        call.header("cookie", "splitway.checkout=mine").header("x-splitway-variant", "mine")
    };
    let answer = proxy.send(forged(by(1, get("/")))).await;
    let arm = answer.echoed("x-splitway-variant").unwrap();
    assert_eq!(answer.echoed("x-splitway-arms"), Some(&*format!("checkout={arm}")));
    assert_eq!((answer.echoed("x-splitway-visitor"), arm == "mine"), (Some("user-1"), false));
    for call in [get("/"), get("/").host("other.test")] {
        let answer = proxy.send(forged(call)).await;
        assert_eq!(
            [answer.echoed("x-splitway-arms"), answer.echoed("x-splitway-visitor")],
            [None; 2]
        );
    }
}

#[tokio::test]
async fn an_address_is_never_told_as_the_visitor() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, "sticky = 'ip'")).await;
    let visitor = proxy.send(get("/")).await.echoed("x-splitway-visitor").unwrap().to_owned();
    assert!(visitor.len() == 12 && visitor.bytes().all(|it| it.is_ascii_hexdigit()), "{visitor}");
}

#[tokio::test]
async fn an_answer_that_depends_on_the_arm_is_kept_from_shared_caches() {
    let backend = Backend::with_headers("app", &[("cache-control", "public, max-age=60")]).await;
    let config = format!(
        "{}[experiments.copy]\nsplit = {{ a = 1, b = 1 }}\n{BY_USER}\n\
         [routes.shop]\nbackend = 'app'\nexperiment = 'copy'\n",
        backend.toml()
    );
    let proxy = Proxy::start(&config).await;
    let (mut client, mut jar) = (proxy.client().await, Jar::default());
    for _ in 0..2 {
        let said = jar.send(&mut client, by(1, page("/"))).await.all("cache-control").join(", ");
        assert!(said.contains("private") && !said.contains("public"), "{said}");
    }
}

#[tokio::test]
async fn a_request_with_no_key_gets_the_control_only_while_that_has_weight() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v1");
    proxy.edit(&file(&backends, BY_USER).replace("control = 50", "control = 0")).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v2");
}

#[tokio::test]
async fn a_backend_is_told_the_visitor_by_the_key_of_its_own_experiment() {
    let backends = backends().await;
    let search = format!(
        "[experiments.search]\nsplit = {{ a = 1, b = 1 }}\n{BY_USER}\n\
         [routes.search]\npath = '/search'\nbackend = 'v1'\nexperiment = 'search'\n"
    );
    let proxy = Proxy::start(&(file(&backends, "") + &search)).await;
    for (path, visitor) in [("/", "abc"), ("/search", "user-1")] {
        let answer = proxy.send(by(1, get(path)).header("cookie", "splitway=abc")).await;
        assert_eq!(answer.echoed("x-splitway-visitor"), Some(visitor));
        let arms = answer.echoed("x-splitway-arms").unwrap();
        assert!(arms.starts_with("checkout=") && arms.contains(", search="), "{arms}");
    }
}
