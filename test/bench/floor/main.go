// Command floor posts ready-made bodies, 16 at a time: the least that a first sync can cost.
// It prints the seconds that the posts took, which leaves out its own start.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	if err := run(os.Getenv("KUBECONFIG"), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig, file string) error {
	var posts []struct {
		Path string
		Body json.RawMessage
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &posts); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	started := time.Now()
	var senders errgroup.Group
	senders.SetLimit(16)
	for _, post := range posts {
		senders.Go(func() error {
			response, err := client.Post(config.Host+post.Path, "application/json", bytes.NewReader(post.Body))
			if err != nil {
				return err
			}
			defer func() { _ = response.Body.Close() }()
			if reply, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusCreated {
				return fmt.Errorf("%s: %s: %s", post.Path, response.Status, reply)
			}
			return nil
		})
	}
	err = senders.Wait()
	fmt.Println(time.Since(started).Seconds())
	return err
}
