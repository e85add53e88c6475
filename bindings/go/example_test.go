package retrywise_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"

	"retrywise"
)

// standIn answers with these statuses in turn.
func standIn(statuses ...int) *httptest.Server {
	next := make(chan int, len(statuses))
	for _, status := range statuses {
		next <- status
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(<-next)
	}))
}

func Example() {
	api := standIn(503, 200)
	defer api.Close()

	client, err := retrywise.NewClient("key", retrywise.WithBaseURL(api.URL))
	if err != nil {
		log.Fatal(err)
	}
	page, err := client.Fetch(context.Background(), "https://example.com/", url.Values{"js_render": {"true"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(page.Report.Tries), "tries for", page.Report.Credits, "credits")
	// Output: 2 tries for 5 credits
}

func ExampleError() {
	api := standIn(404)
	defer api.Close()

	client, err := retrywise.NewClient("key", retrywise.WithBaseURL(api.URL))
	if err != nil {
		log.Fatal(err)
	}
	_, err = client.Fetch(context.Background(), "https://example.com/gone", nil)

	var failure *retrywise.Error
	if errors.As(err, &failure) {
		fmt.Println(errors.Is(err, retrywise.Permanent), failure.Response.StatusCode, failure.Report.Credits)
	}
	// Output: true 404 1
}

func ExampleClient_Transport() {
	api := standIn(200)
	defer api.Close()

	client, err := retrywise.NewClient("key", retrywise.WithBaseURL(api.URL))
	if err != nil {
		log.Fatal(err)
	}
	web := &http.Client{Transport: client.Transport(nil)}
	resp, err := web.Get("https://example.com/")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, retrywise.ReportOf(resp).Credits)
	// Output: 200 OK 1
}
