package conformance

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
)

// Joins a pod's network namespace to the cluster's, which is that of process 1, and runs the container.
// All of 10.244.0.0/16 is local there, so the route to the pod has to be in the local table.
const connectAndRun = `
node=$1 pod=$2
shift 2
ip -batch - <<END
link set lo up
link add name eth0 type veth peer name $pod netns 1
link set eth0 up
address add $pod/32 dev eth0
route add default via $node dev eth0 onlink
END
nsenter --target 1 --net ip -batch - <<END
link set $pod up
route add $pod dev $pod src $node table local
END
exec "$@"
`

// runContainer starts the program that the pod's image holds, and returns when it is ready.
func (n *node) runContainer(ctx context.Context, pod *corev1.Pod, output io.Writer) error {
	container, address := pod.Spec.Containers[0], pod.Status.PodIP
	env := environment(pod)
	var program string
	var isReady func() bool
	switch {
	case pod.Namespace == release:
		kubeconfig, err := n.writeKubeconfig(ctx, pod)
		if err != nil {
			return err
		}
		env = append(env, "KUBECONFIG="+kubeconfig)
		program, isReady = os.Getenv("SPLITWAY"), func() bool { return passesProbe(address, container) }
	case strings.Contains(container.Image, "/echo-basic:"):
		mounted, err := n.mountVolumes(ctx, pod, env)
		if err != nil {
			return err
		}
		env, program, isReady = mounted, os.Getenv("ECHO_BASIC"), func() bool { return accepts(address + ":3000") }
	default:
		// The DNS backend: no test of a claimed feature sends it anything.
		return nil
	}

	args := append([]string{"-ec", connectAndRun, "sh", nodeAddress, address, program}, container.Args...)
	command := exec.CommandContext(ctx, "sh", args...)
	command.Env, command.Stdout, command.Stderr = env, output, output
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := command.Start(); err != nil {
		return err
	}
	go func() { warn(ctx, "running "+pod.Name, command.Wait()) }()
	return wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, false, func(context.Context) (bool, error) {
		return isReady(), nil
	})
}

func environment(pod *corev1.Pod) []string {
	fields := map[string]string{
		"metadata.name":      pod.Name,
		"metadata.namespace": pod.Namespace,
		"status.podIP":       pod.Status.PodIP,
	}
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, variable := range pod.Spec.Containers[0].Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			variable.Value = fields[from.FieldRef.FieldPath]
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

// writeKubeconfig gives the pod the rights of its service account, and no others.
func (n *node) writeKubeconfig(ctx context.Context, pod *corev1.Pod) (string, error) {
	token, err := n.api.CoreV1().ServiceAccounts(pod.Namespace).
		CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	if err != nil {
		return "", err
	}
	for _, user := range config.AuthInfos {
		user.Token = token.Status.Token
	}
	path := filepath.Join(n.dir, pod.Name+".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

func passesProbe(address string, container corev1.Container) bool {
	probe := container.ReadinessProbe.HTTPGet
	port := probe.Port.IntVal
	for _, named := range container.Ports {
		if named.Name == probe.Port.StrVal {
			port = named.ContainerPort
		}
	}
	response, err := (&http.Client{Timeout: time.Second}).Get(fmt.Sprintf("http://%s:%d%s", address, port, probe.Path))
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func accepts(address string) bool {
	connection, err := net.DialTimeout("tcp", address, time.Second)
	if err == nil {
		connection.Close()
	}
	return err == nil
}
