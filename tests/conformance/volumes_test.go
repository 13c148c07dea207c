package conformance

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// mountVolumes writes the files of a pod's Secrets and ConfigMaps to a directory of its own, and
// returns the environment with its paths leading there.
func (n *node) mountVolumes(ctx context.Context, pod *corev1.Pod, env []string) ([]string, error) {
	volumes := map[string]corev1.Volume{}
	for _, volume := range pod.Spec.Volumes {
		volumes[volume.Name] = volume
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		dir := filepath.Join(n.dir, string(pod.UID), mount.Name)
		// The suite creates some Secrets after the pods that mount them.
		err := wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
			err := n.writeVolume(ctx, pod.Namespace, volumes[mount.Name], dir)
			if errors.IsNotFound(err) {
				return false, nil
			}
			return true, err
		})
		if err != nil {
			return nil, err
		}
		for index, variable := range env {
			env[index] = strings.Replace(variable, "="+mount.MountPath+"/", "="+dir+"/", 1)
		}
	}
	return env, nil
}

func (n *node) writeVolume(ctx context.Context, namespace string, volume corev1.Volume, dir string) error {
	files := map[string][]byte{}
	switch {
	case volume.Secret != nil:
		secret, err := n.api.CoreV1().Secrets(namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, item := range volume.Secret.Items {
			files[item.Path] = secret.Data[item.Key]
		}
	case volume.ConfigMap != nil:
		configMap, err := n.api.CoreV1().ConfigMaps(namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, item := range volume.ConfigMap.Items {
			files[item.Path] = []byte(configMap.Data[item.Key])
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
