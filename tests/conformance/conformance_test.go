// Package conformance runs the Gateway API's own suite against the Helm chart: `tests/run conformance`.
//
// tests/cluster has only a control plane, so this package stands in for a node and a load balancer.
package conformance

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	reportv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
)

const (
	release    = "splitway"
	controller = "splitway.io/gateway-controller"
)

func TestConformance(t *testing.T) {
	for _, name := range []string{"SPLITWAY_CLUSTER", "SPLITWAY", "ECHO_BASIC", "GATEWAY_CRDS"} {
		require.NotEmpty(t, os.Getenv(name), "%s is not set: use `tests/run conformance`", name)
	}
	run(t, "kubectl", "apply", "--server-side", "--filename", os.Getenv("GATEWAY_CRDS"))
	run(t, "kubectl", "wait", "--for=condition=Established", "crd", "--all")

	options := conformance.DefaultOptions(t)
	startNode(t, options.Clientset)
	startBalancer(t, options.Clientset)
	run(t, "helm", "install", release, "../../config/helm/splitway", "--namespace", release, "--create-namespace")
	run(t, "kubectl", "rollout", "status", "deployment", release, "--namespace", release, "--timeout=1m")
	createClass(t, options.Client, options.GatewayClassName)

	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName,
	}
	// They go with the cluster.
	options.CleanupBaseResources = false
	options.Implementation = reportv1.Implementation{
		Organization: "splitway",
		Project:      "splitway",
		URL:          "README.md",
		Version:      strings.TrimPrefix(run(t, os.Getenv("SPLITWAY"), "--version"), "splitway "),
		Contact:      []string{"README.md"},
	}
	conformance.RunConformanceWithOptions(t, options)
}

// The suite reads the features to test from the class's status, and does not wait for them.
func createClass(t *testing.T, api client.Client, name string) {
	class := &gatewayv1.GatewayClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       gatewayv1.GatewayClassSpec{ControllerName: controller},
	}
	require.NoError(t, api.Create(t.Context(), class))
	require.Eventually(t, func() bool {
		err := api.Get(t.Context(), client.ObjectKeyFromObject(class), class)
		return err == nil && len(class.Status.SupportedFeatures) > 0
	}, time.Minute, pollInterval, "the GatewayClass lists no features")
}
