module retrywise

go 1.19
