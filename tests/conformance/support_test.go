package conformance

import (
	"context"
	"log"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const pollInterval = 50 * time.Millisecond

// run returns the output of a command that must succeed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %v: %s", program, args, output)
	return strings.TrimSpace(string(output))
}

type watchable interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow passes on each object that matches the selector, and each change to one, until ctx ends.
func follow[T any](ctx context.Context, source watchable, selector string, handle func(object T, gone bool)) {
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		watcher, err := source.Watch(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			warn(ctx, "watching", err)
			continue
		}
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				handle(object, event.Type == watch.Deleted)
			}
		}
	}
}

// warn is for the background, where an error may only mean that a test has removed its objects.
func warn(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		log.Printf("harness: %s: %v", doing, err)
	}
}
