package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"testing"

	"go.yaml.in/yaml/v3"
)

// object has the fields of a Service or Deployment that must agree
// with each other and with the program. integration/jobs gives the whole to an API server.
type object struct {
	Metadata struct{ Name string }
	Spec     struct {
		Selector        yaml.Node
		Ports           []struct{ Port int }
		Replicas        int
		ClusterIP       string `yaml:"clusterIP"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		Template        struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				Containers []struct {
					Args  []string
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
	var peers, service, replicas object
	for _, next := range []*object{&peers, &service, &replicas} {
		if err := documents.Decode(next); err != nil {
			t.Fatal(err)
		}
	}
	if peers.Spec.ClusterIP != "None" || !peers.Spec.PublishNotReady {
		t.Error("the peers' name must have every pod's address, ready or not")
	}
	wantSelected(t, peers, replicas)
	wantSelected(t, service, replicas)

	container := replicas.Spec.Template.Spec.Containers[0]
	var got options
	if err := got.flags(flag.ContinueOnError).Parse(container.Args); err != nil {
		t.Fatal(err)
	}
	want := options{
		dir: container.Mounts[0].Path, http: fmt.Sprint(":", container.Ports[0].Port), listen: fmt.Sprint(":", container.Ports[1].Port),
		peers: fmt.Sprint(peers.Metadata.Name, ":", container.Ports[1].Port), min: replicas.Spec.Replicas/2 + 1, deadline: got.deadline,
	}
	if got != want {
		t.Errorf("the flags are %+v, want %+v", got, want)
	}
}
