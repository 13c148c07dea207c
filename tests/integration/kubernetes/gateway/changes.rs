//! Routes that change while requests arrive.

use std::time::Duration;

use tokio::time::interval;

use super::site::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_new_route_goes_from_404_to_200_and_flipping_its_backend_fails_no_request() {
    let names = ["blog", "docs", "help", "news", "shop"];
    let site = Site::start(1, &[&names[..], &["v2"]].concat()).await;
    let mut client = site.doors[0].client().await;
    for name in names {
        let host = format!("{name}.test");
        assert_eq!(client.send(get("/").host(&host)).await.status, 404);
        let first_change = within("the route", async {
            loop {
                match client.send(get("/").host(&host)).await.status {
                    404 => {}
                    status => break status,
                }
            }
        });
        let (status, _) = tokio::join!(first_change, site.apply_json(route(name, &[(name, 1)])));
        assert_eq!(status, 200, "{host}");
    }

    let load = load(&site.doors, Protocol::Http1, HOST, 500).await;
    let mut turns = interval(Duration::from_millis(200));
    for service in ["v2", "shop"].repeat(6) {
        turns.tick().await;
        site.apply_json(route("shop", &[(service, 1)])).await;
        load.settles_on(service, 5).await;
    }
    load.finish().await;
}
