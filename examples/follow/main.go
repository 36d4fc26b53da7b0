// Command follow prints the Events of the kubeconfig's namespace as JSON, and resumes where its last run stopped.
// It uses the packages source and checkpoint without the rest of the exporter.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/source"
)

// name is the ConfigMap's name, and the key of this program's position in it.
const name = "follow"

func main() {
	log.Fatal(follow(context.Background()))
}

func follow(ctx context.Context) error {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return err
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return err
	}
	events, err := source.New(config, source.Options{})
	if err != nil {
		return err
	}
	store, err := checkpoint.NewStoreForConfig(config, namespace, name)
	if err != nil {
		return err
	}
	state, err := store.Load(ctx)
	if err != nil {
		return err
	}
	scope := dedupe.Scope{Namespace: namespace}
	state = state.Resume([]checkpoint.Plan{{Name: name, Enabled: true}}, []dedupe.Scope{scope}, time.Now())
	stored := &state.Sinks[name].Positions[0]

	return events.Feed(scope, nil)(ctx, stored.Position, func(entry *source.Entry) error {
		if entry.Gap != nil {
			log.Printf("Events may be missing from %s to %s", entry.Gap.From, entry.Gap.To)
		}
		if entry.Record != nil {
			fmt.Printf("%s\n", entry.Record.JSON())
		}
		// The position is saved after the record is printed, so a crash repeats records and loses none.
		if time.Since(state.Written) < 2*time.Second {
			return nil
		}
		stored.Position = entry.Position.Storable()
		state.Written = time.Now()
		return store.Save(ctx, state)
	})
}
