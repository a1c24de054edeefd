package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// decode refuses unknown and repeated fields, and minds their case, as the API server does.
func decode(t *testing.T, document string, object runtime.Object, apiVersion, kind string) {
	t.Helper()
	text, err := yaml.YAMLToJSONStrict([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	if strict, err := json.UnmarshalStrict(text, object); err != nil || len(strict) > 0 {
		t.Fatal(kind, err, strict)
	}
	if gotVersion, gotKind := object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind(); gotVersion != apiVersion || gotKind != kind {
		t.Errorf("a %s of %s is called a %s of %s", kind, apiVersion, gotKind, gotVersion)
	}
}

func wantSelected(t *testing.T, service core.Service, selector *meta.LabelSelector, pod core.PodTemplateSpec) {
	t.Helper()
	for _, wanted := range []map[string]string{service.Spec.Selector, selector.MatchLabels} {
		if len(wanted) == 0 || !labels.SelectorFromSet(wanted).Matches(labels.Set(pod.Labels)) {
			t.Errorf("%v doesn't select the pods of %s", wanted, service.Name)
		}
	}
}

func TestTheManifestFitsTheAPITypesAndTheFlags(t *testing.T) {
	manifest, err := os.ReadFile("kubernetes.yaml")
	documents := strings.Split(string(manifest), "\n---")
	if err != nil || len(documents) != 4 {
		t.Fatalf("%d documents, %v", len(documents), err)
	}
	var etcdService, service core.Service
	var etcd apps.Deployment
	var replicas apps.StatefulSet
	decode(t, documents[0], &etcdService, "v1", "Service")
	decode(t, documents[1], &etcd, "apps/v1", "Deployment")
	decode(t, documents[2], &service, "v1", "Service")
	decode(t, documents[3], &replicas, "apps/v1", "StatefulSet")
	wantSelected(t, etcdService, etcd.Spec.Selector, etcd.Spec.Template)
	wantSelected(t, service, replicas.Spec.Selector, replicas.Spec.Template)

	container := replicas.Spec.Template.Spec.Containers[0]
	args := strings.Join(container.Args, " ")
	for _, variable := range container.Env {
		args = strings.ReplaceAll(args, "$("+variable.Name+")", "1")
	}
	var got options
	if err := got.flags(flag.ContinueOnError).Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	want := options{
		dir: container.VolumeMounts[0].MountPath, http: fmt.Sprint(":", container.Ports[0].ContainerPort), ip: "1",
		etcd:  fmt.Sprint(etcdService.Name, ":", etcdService.Spec.Ports[0].Port),
		share: 1, shares: int(*replicas.Spec.Replicas), deadline: got.deadline,
	}
	if got != want {
		t.Errorf("the flags are %+v, want %+v", got, want)
	}
}
