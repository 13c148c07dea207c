package conformance

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	nodeName    = "node"
	nodeAddress = "10.244.0.1"
	kubeletPort = 10250
)

// node stands in for the scheduler and a kubelet.
type node struct {
	api         kubernetes.Interface
	dir         string
	lastAddress netip.Addr
	stops       map[types.UID]context.CancelFunc
	// From a pod's types.NamespacedName to its *podLog.
	logs sync.Map
}

func startNode(t *testing.T, api kubernetes.Interface) {
	n := &node{
		api:         api,
		dir:         os.Getenv("SPLITWAY_CLUSTER"),
		lastAddress: netip.MustParseAddr("10.244.1.0"),
		stops:       map[types.UID]context.CancelFunc{},
	}
	// Pods reach each other through the cluster's network namespace, which this setting belongs to.
	require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	_, err := api.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	n.serveLogs(t)
	t.Cleanup(func() { n.showLogsIfFailed(t) })
	go follow(t.Context(), api.CoreV1().Pods(""), "", func(pod *corev1.Pod, gone bool) {
		n.update(t.Context(), pod, gone)
	})
}

func (n *node) update(ctx context.Context, pod *corev1.Pod, gone bool) {
	stop, started := n.stops[pod.UID]
	switch {
	case gone || pod.DeletionTimestamp != nil:
		if started {
			stop()
		}
		if !gone {
			err := n.api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
			warn(ctx, "removing "+pod.Name, client.IgnoreNotFound(err))
		}
	case !started:
		ctx, n.stops[pod.UID] = context.WithCancel(ctx)
		n.lastAddress = n.lastAddress.Next()
		pod.Status.PodIP = n.lastAddress.String()
		go func() { warn(ctx, "starting "+pod.Name, n.start(ctx, pod)) }()
	}
}

func (n *node) start(ctx context.Context, pod *corev1.Pod) error {
	pods := n.api.CoreV1().Pods(pod.Namespace)
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
	}
	if err := pods.Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	output := &podLog{}
	n.logs.Store(client.ObjectKeyFromObject(pod), output)
	if err := n.runContainer(ctx, pod, output); err != nil {
		return err
	}
	status := fmt.Appendf(nil, `{"status": {"phase": "Running", "podIP": %[1]q, "podIPs": [{"ip": %[1]q}],
		"conditions": [{"type": "Ready", "status": "True"}]}}`, pod.Status.PodIP)
	_, err := pods.Patch(ctx, pod.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	return err
}

// The API server asks the kubelet for a pod's log, which is where the suite looks for mirrored requests.
func (n *node) serveLogs(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		output, ok := n.logs.Load(types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")})
		if !ok {
			http.NotFound(w, r)
			return
		}
		// Without the parameter, this is the beginning of time.
		start, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime"))
		w.Write(output.(*podLog).since(start))
	})
	listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", nodeAddress, kubeletPort))
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go http.ServeTLS(listener, mux, filepath.Join(n.dir, "ca.crt"), filepath.Join(n.dir, "key.pem"))
}

func (n *node) showLogsIfFailed(t *testing.T) {
	for key, output := range n.logs.Range {
		if t.Failed() && key.(types.NamespacedName).Namespace == release {
			t.Logf("The log of %s:\n%s", key, output.(*podLog).since(time.Time{}))
		}
	}
}

// podLog is a container's output, with the time of each write.
type podLog struct {
	mutex  sync.Mutex
	writes []write
}

type write struct {
	at   time.Time
	text string
}

func (l *podLog) Write(text []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.writes = append(l.writes, write{time.Now(), string(text)})
	return len(text), nil
}

func (l *podLog) since(start time.Time) (text []byte) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, write := range l.writes {
		if !write.at.Before(start) {
			text = append(text, write.text...)
		}
	}
	return text
}
