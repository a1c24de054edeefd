package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// object has the fields of a Service, Deployment or StatefulSet that must agree
// with each other and with the program. integration/jobs gives the whole to an API server.
type object struct {
	Metadata struct{ Name string }
	Spec     struct {
		Selector yaml.Node
		Ports    []struct{ Port int }
		Replicas int
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				Containers []struct {
					Args  []string
					Env   []struct{ Name string }
					Ports []struct {
						Port int `yaml:"containerPort"`
					}
					Mounts []struct {
						Path string `yaml:"mountPath"`
					} `yaml:"volumeMounts"`
				}
			}
		}
	}
}

func wantSelected(t *testing.T, service, pods object) {
	t.Helper()
	var selector map[string]string
	err := service.Spec.Selector.Decode(&selector)
	if err != nil || len(selector) == 0 || !maps.Equal(selector, pods.Spec.Template.Metadata.Labels) {
		t.Errorf("%v doesn't select the pods of %s: %v", selector, pods.Metadata.Name, err)
	}
}

func TestTheManifestFitsTheFlags(t *testing.T) {
	manifest, err := os.Open("kubernetes.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer manifest.Close()
	documents := yaml.NewDecoder(manifest)
	var etcdService, etcd, service, replicas object
	for _, next := range []*object{&etcdService, &etcd, &service, &replicas} {
		if err := documents.Decode(next); err != nil {
			t.Fatal(err)
		}
	}
	wantSelected(t, etcdService, etcd)
	wantSelected(t, service, replicas)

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
		dir: container.Mounts[0].Path, http: fmt.Sprint(":", container.Ports[0].Port), ip: "1",
		etcd:  fmt.Sprint(etcdService.Metadata.Name, ":", etcdService.Spec.Ports[0].Port),
		share: 1, shares: replicas.Spec.Replicas, deadline: got.deadline,
	}
	if got != want {
		t.Errorf("the flags are %+v, want %+v", got, want)
	}
}
