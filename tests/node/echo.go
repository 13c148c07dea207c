// The program of the test node's pods. It stands in for hashicorp/http-echo, which the guides use,
// and for the pause container.
//
// It answers with its text, or with the request's body if there is one. Like the tests' other
// backends, it signs with X-Backend and reports each header of the request as X-Echo-NAME.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"net/http"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

var (
	listen  = flag.String("listen", ":5678", "the address to listen on")
	text    = flag.String("text", "", "the answer, and the value of X-Backend")
	status  = flag.Int("status-code", http.StatusOK, "the status of every answer but a probe's")
	startUp = flag.Duration("start-up", 0, "how long it takes before it listens")
	linger  = flag.Duration("linger", 0, "how long it serves on after SIGTERM")
	pause   = flag.Bool("pause", false, "serve nothing, and wait for SIGTERM")
)

func answer(writer http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		http.Error(writer, err.Error(), http.StatusBadRequest)
		return
	}
	if len(body) == 0 {
		body = []byte(*text + "\n")
	}
	for name, values := range request.Header {
		writer.Header()["X-Echo-"+name] = values
	}
	writer.Header().Set("X-Backend", *text)
	if !strings.HasPrefix(request.UserAgent(), "kube-probe/") {
		writer.WriteHeader(*status)
	}
	writer.Write(body)
}

func main() {
	flag.Parse()
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: *listen, Handler: http.HandlerFunc(answer)}
	if !*pause {
		go func() {
			time.Sleep(*startUp)
			if err := server.ListenAndServe(); err != http.ErrServerClosed {
				log.Fatal(err)
			}
		}()
	}
	<-terminated.Done()
	time.Sleep(*linger)
	server.Shutdown(context.Background())
}
