// Fetches one page through the gateway with net/http alone, and prints the answer as `curl -i` does.
//
//	ZENROWS_API_KEY=… go run main.go BASE_URL TARGET_URL
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: main BASE_URL TARGET_URL")
	}
	query := url.Values{"apikey": {os.Getenv("ZENROWS_API_KEY")}, "url": {os.Args[2]}}
	answer, err := http.Get(os.Args[1] + "?" + query.Encode())
	if err != nil {
		// The outer error repeats the URL, key included.
		log.Fatal(err.(*url.Error).Err)
	}
	defer answer.Body.Close()
	whole, err := httputil.DumpResponse(answer, true)
	if err != nil {
		log.Fatal(err)
	}
	os.Stdout.Write(whole)
}
