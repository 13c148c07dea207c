package conformance

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const gatewayLabel = "splitway.io/gateway-of"

// balancer stands in for a cloud's load balancer and for kube-proxy, for the Services of Gateways.
type balancer struct {
	api         kubernetes.Interface
	lastAddress netip.Addr
	frontends   map[types.UID]*frontend
	// From a name to a *discoveryv1.EndpointSlice.
	slices sync.Map
}

type frontend struct {
	address   string
	listeners map[servicePort]net.Listener
}

type servicePort struct {
	name   string
	number int32
}

func startBalancer(t *testing.T, api kubernetes.Interface) {
	b := &balancer{api: api, lastAddress: netip.MustParseAddr("10.244.128.0"), frontends: map[types.UID]*frontend{}}
	ctx := t.Context()
	go follow(ctx, api.CoreV1().Services(release), gatewayLabel, func(service *corev1.Service, gone bool) {
		warn(ctx, "balancing "+service.Name, b.update(ctx, service, gone))
	})
	go follow(ctx, api.DiscoveryV1().EndpointSlices(release), gatewayLabel, func(slice *discoveryv1.EndpointSlice, gone bool) {
		if gone {
			b.slices.Delete(slice.Name)
		} else {
			b.slices.Store(slice.Name, slice)
		}
	})
}

func (b *balancer) update(ctx context.Context, service *corev1.Service, gone bool) error {
	front := b.frontends[service.UID]
	if front == nil {
		b.lastAddress = b.lastAddress.Next()
		front = &frontend{b.lastAddress.String(), map[servicePort]net.Listener{}}
		b.frontends[service.UID] = front
	}

	wanted := map[servicePort]bool{}
	for _, port := range service.Spec.Ports {
		wanted[servicePort{port.Name, port.Port}] = true
	}
	for port, listener := range front.listeners {
		if gone || !wanted[port] {
			listener.Close()
			delete(front.listeners, port)
		}
	}
	if gone {
		return nil
	}
	for port := range wanted {
		if front.listeners[port] == nil {
			listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", front.address, port.number))
			if err != nil {
				return err
			}
			front.listeners[port] = listener
			go b.serve(listener, service.Name, port.name)
		}
	}

	if len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	status := fmt.Appendf(nil, `{"status": {"loadBalancer": {"ingress": [{"ip": %q}]}}}`, front.address)
	_, err := b.api.CoreV1().Services(release).
		Patch(ctx, service.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	return client.IgnoreNotFound(err)
}

func (b *balancer) serve(listener net.Listener, service, port string) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go forward(connection, b.targets(service, port))
	}
}

// targets lists the ready endpoints of a Service's port.
func (b *balancer) targets(service, portName string) (targets []string) {
	for _, value := range b.slices.Range {
		slice := value.(*discoveryv1.EndpointSlice)
		if slice.Labels[discoveryv1.LabelServiceName] != service {
			continue
		}
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if *port.Name == portName && *endpoint.Conditions.Ready {
					targets = append(targets, fmt.Sprintf("%s:%d", endpoint.Addresses[0], *port.Port))
				}
			}
		}
	}
	return targets
}

// forward joins the connection to any one of the targets and, like kube-proxy, tries no other.
func forward(downstream net.Conn, targets []string) {
	defer downstream.Close()
	if len(targets) == 0 {
		return
	}
	upstream, err := net.Dial("tcp", targets[rand.IntN(len(targets))])
	if err != nil {
		return
	}
	defer upstream.Close()
	pipe := func(to, from net.Conn) {
		io.Copy(to, from)
		to.(*net.TCPConn).CloseWrite()
	}
	var pipes sync.WaitGroup
	pipes.Go(func() { pipe(upstream, downstream) })
	pipe(downstream, upstream)
	pipes.Wait()
}
