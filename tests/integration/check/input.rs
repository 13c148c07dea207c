//! The forms in which Kubernetes objects reach `splitway check`.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::objects::{check, ingress};
use crate::support::*;

/// `$0` is the binary.
async fn shell(dir: &Dir, script: &str) -> Output {
    run(Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_splitway")])
        .current_dir(dir.root()))
    .await
}

#[track_caller]
fn assert_checked(output: Output, count: usize) {
    let text = output.success();
    let summary = text.lines().last().unwrap();
    assert!(summary.starts_with(&format!("{count} checked: {count} ready")), "{text}");
}

#[track_caller]
fn assert_refused(output: &Output, phrase: &str) {
    assert!(output.code == Some(1) && output.stderr.contains(phrase), "no {phrase:?}: {output:?}");
    assert_eq!(output.stdout, "");
}

fn as_json(name: &str) -> Value {
    serde_saphyr::from_str(&ingress(name, &[])).unwrap()
}

#[tokio::test]
async fn objects_come_from_files_and_pipes() {
    let dir = Dir::new();
    dir.write("a.yml", &ingress("a", &[]));
    dir.write("b", &format!("\u{feff}{}", ingress("b", &[])));
    for (script, count) in [
        ("\"$0\" check a.yml b", 2),
        ("cat a.yml b | \"$0\" check", 2),
        ("cat b | \"$0\" check a.yml -", 2),
        ("cat b | \"$0\" check /dev/stdin", 1),
    ] {
        assert_checked(shell(&dir, script).await, count);
    }
}

#[tokio::test]
async fn a_toml_file_needs_no_extension_and_is_checked_alone() {
    let dir = Dir::new();
    dir.write("config", &format!("# note: ours\n{}backend = 'shop-v1'", super::HEAD));
    assert!(shell(&dir, "\"$0\" check config").await.success().contains("is valid: 1 route"));
    for script in ["\"$0\" check config -", "\"$0\" check config --json"] {
        assert_eq!(shell(&dir, script).await.code, Some(2));
    }
}

#[tokio::test]
async fn lists_and_json_are_read() {
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": [as_json("a"), as_json("b")] });
    let bare =
        |name| json!({ "metadata": as_json(name)["metadata"], "spec": as_json(name)["spec"] });
    let typed = json!({ "apiVersion": "networking.k8s.io/v1", "kind": "IngressList", "items": [bare("a"), bare("b")] });
    let from_jq = format!("{:#}\n{:#}\n", as_json("a"), as_json("b"));
    for text in [format!("{list:#}").replace("  ", "\t"), typed.to_string(), from_jq] {
        assert_checked(check(&text, &[]).await, 2);
    }
    let none = check("{apiVersion: v1, kind: List, items: []}", &[]).await.success();
    assert!(none.starts_with("Nothing to check"), "{none}");
}

#[tokio::test]
async fn helms_output_is_read_in_any_encoding() {
    let text = format!(
        "NAME: shop\nLAST DEPLOYED: Mon Jan  5 10:00:00 2026\nHOOKS:\nMANIFEST:\n\
         ---\n# Source: shop/templates/empty.yaml\n---\n\
         apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {{name: a}}\nspec: {{ports: 1}}\n\
         {}\nNOTES:\n1. Visit: http://a.test: soon\n  {{\n",
        ingress("a", &[("proxy-buffering", "on"), ("proxy-buffering", "off")])
    );
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let dir = Dir::new();
    for bytes in [text.into_bytes(), windows.into_bytes(), wide] {
        fs::write(dir.path("out.yaml"), bytes).unwrap();
        assert_checked(shell(&dir, "\"$0\" check out.yaml").await, 1);
    }
}

#[tokio::test]
async fn every_unquoted_annotation_is_refused_with_its_line() {
    let yaml =
        ingress("a", &[("canary", "true"), ("canary-weight", "5"), ("proxy-buffering", "on")]);
    let output = check(&yaml.replace('"', "").replace('\n', "\r\n"), &[]).await;
    for (line, rest) in
        [(7, "canary` is a boolean"), (8, "canary-weight` is a number"), (9, "proxy")]
    {
        let start = format!("shop.yaml:{line}: the annotation `nginx.ingress.kubernetes.io/");
        assert_refused(&output, &format!("{start}{rest}"));
    }
}

#[tokio::test]
async fn what_kubernetes_would_refuse_is_located() {
    for (from, to, phrase) in [
        ("  name: a\n", "  name: a: b\n", "shop.yaml:5: "),
        ("  name: a\n", "  name: {{ .Release.Name }}\n", "helm template"),
        ("  name: a\n", "", "shop.yaml:2: the Ingress has no `metadata.name`"),
        ("kind: Ingress\n", "", "shop.yaml:2: an object needs"),
        ("k8s.io/v1", "k8s.io/v1beta1", "convert it to `networking.k8s.io/v1`"),
        ("Prefix", "prefix", "shop.yaml:13: a path needs a `pathType`"),
        ("  rules:", "  rule:", "the field `spec.rule` is unknown"),
        ("number:", "numbr:", "`spec.rules.http.paths.backend.service.port.numbr`"),
        ("kind: Ingress", "kind: ingress", "shop.yaml:2: Kubernetes has no kind \"ingress\""),
        ("networking.k8s.io/v1", "v1", "did you mean `networking.k8s.io/v1`"),
        ("80", "http", "shop.yaml:2: the API server would refuse"),
    ] {
        assert_refused(&check(&ingress("a", &[]).replacen(from, to, 1), &[]).await, phrase);
    }
}

#[tokio::test]
async fn a_directory_is_read_and_one_refused_object_hides_no_other() {
    let dir = Dir::new();
    ["apps/shop", ".git"].iter().for_each(|path| fs::create_dir_all(dir.path(path)).unwrap());
    dir.write("apps/shop/a.YAML", &ingress("a", &[]));
    dir.write("apps/b.json", &as_json("b").to_string());
    dir.write("apps/README.md", "{{ not: YAML");
    dir.write(".git/c.yaml", "{{ not: YAML");
    std::os::unix::fs::symlink("..", dir.path("apps/loop")).unwrap();
    assert_checked(shell(&dir, "\"$0\" check .").await, 2);

    let old = ingress("old", &[]).replace("k8s.io/v1", "k8s.io/v1beta1");
    dir.write("apps/more.yml", &(old + &ingress("c", &[])));
    let output = shell(&dir, "\"$0\" check apps").await;
    assert!(output.stdout.contains("3 checked: 3 ready"), "{output:?}");
    assert!(output.code == Some(1) && output.stderr.contains("apps/more.yml:2: "), "{output:?}");
}

#[tokio::test]
async fn the_empty_pipe_of_a_command_that_failed_does_not_pass() {
    assert_refused(&shell(&Dir::new(), "false | \"$0\" check").await, "no Kubernetes object");
}

#[tokio::test]
async fn too_much_input_is_refused() {
    let dir = Dir::new();
    File::create(dir.path("half.yaml")).unwrap().set_len(33 << 20).unwrap();
    for script in ["\"$0\" check half.yaml half.yaml", "yes | \"$0\" check"] {
        assert_refused(&shell(&dir, script).await, "over 64 MiB");
    }
    assert_refused(&check(&"[".repeat(100_000), &[]).await, "shop.yaml:1: ");
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let anchors = format!("a0: &a0 x\n{}", String::from_iter(doubling));
    assert_refused(&check(&anchors, &[]).await, "too many values or anchors");
    let repeated = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(10_000));
    assert_refused(&check(&repeated, &[]).await, "too many values or anchors");
    dir.write("list", &format!("items: [{}]", "1,".repeat(8 << 20)));
    assert_refused(&shell(&dir, "\"$0\" check <list").await, "over 200000 items");
}

#[tokio::test]
async fn five_thousand_ingresses_pass() {
    let items = (0..5000).map(|index| {
        let item = ingress(&format!("shop-{index}"), &[("splitway.io/sticky", "ip")]);
        item.replace('\n', "\n  ").replacen("---\n  ", "\n- ", 1)
    });
    let list = format!("apiVersion: v1\nitems:{}\nkind: List\n", String::from_iter(items));
    let dir = Dir::new();
    let mut process = Process::spawn(splitway(&["check"]).arg(dir.write("all.yaml", &list)));
    // A debug build parses slowly.
    let lines = || [process.stdout.all(), process.stderr.all()].concat();
    let has_spoken = async || lines().iter().any(|line| !line.is_empty());
    until_within(Duration::from_secs(120), "the report", has_spoken).await;
    assert_checked(process.finish().await, 5000);
}
